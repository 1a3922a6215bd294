# A Sinatra application, for Puma. Between /start and /stop, StackProf watches it too.
require "json"
require "sinatra/base"
require "stackprof"

class Shop < Sinatra::Base
  set :environment, :production
  template(:cart) { "<% @items.each do |item| %><li><%= h item['name'] %></li><% end %>" }
  helpers { def h(text) = Rack::Utils.escape_html(text) }

  get "/cart/:size" do
    items = (1..Integer(params[:size])).map { |n| { name: "<item #{n}>", price: n * 7 % 31 } }
    @items = JSON.parse(JSON.generate(items)).sort_by { |item| item["price"] }
    erb :cart
  end

  get("/start") { StackProf.start(mode: :cpu, interval: 1000).to_s }

  get "/stop" do
    StackProf.stop
    frames = StackProf.results[:frames].values
    JSON.generate(frames.map { |frame| [frame[:name], frame[:samples]] })
  end
end

run Shop
